# Polls a wind farm's status page, and maps it to points with no script. To serve the sample as that page:
#   python -m http.server 8600 --bind 127.0.0.1 --directory samples/turbines
source:
  type: http
  url: ${ENV.TURBINES_URL:-http://127.0.0.1:8600/status.json}
  ignore_unchanged: true
process:
  type: mapping
  mappings:
    - json_path: $.turbines[*]
      entity_field: id
      time_field: measured
      time_format: iso
      metric_prefix: turbine.
schedule: ${ENV.TURBINES_SCHEDULE:-30s}
