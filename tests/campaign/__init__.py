"""The fault campaign: `python -m tests.campaign --kills 1000 --seed 1`. docs/fault-campaign.md gives its method."""
