"""The live views: Jobs, Data and Rejects."""
