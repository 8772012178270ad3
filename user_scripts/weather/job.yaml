# A weather station that sends US units as text, with one local time stamp for all its sensors.
source:
  type: file
  path: ../../samples/weather/station.jsonl
process:
  init: init.py
  script: parser.py
timezone: America/Denver
