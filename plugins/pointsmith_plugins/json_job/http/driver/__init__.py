"""The web driver: a recorded browser script that downloads a file."""
