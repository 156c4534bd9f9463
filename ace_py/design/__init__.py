"""What a study is: its scenario, arms, outcomes and settings."""
