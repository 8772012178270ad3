# Freezers that report over MQTT. One that is too warm, or falls silent, raises an alarm there.
source:
  type: mqtt
  host: localhost
  topic: freezers/+/temp
process:
  init: init.py
  script: parser.py
params:
  raise_above: -15
  clear_below: -17  # The gap keeps a reading that wavers round the limit from raising alarm after alarm.
  silent_after: 5m
sinks:
  - type: store
  - type: mqtt
    host: localhost
