site_name: Pointsmith
use_directory_urls: false

theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from another site.
  navigation_depth: 3

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - Tutorial: tutorial.md
  - How to:
      - how-to/install.md
      - how-to/playground.md
      - how-to/testing.md
      - how-to/real-traffic.md
      - how-to/poll-an-api.md
      - how-to/webhooks.md
      - how-to/browser-download.md
      - how-to/load-tables.md
      - how-to/publish.md
      - how-to/act-on-time.md
      - how-to/secrets.md
      - how-to/rejects.md
      - how-to/serve.md
      - how-to/monitoring.md
      - how-to/console.md
      - how-to/production.md
      - how-to/cluster.md
      - how-to/import-axibase.md
      - Write a plugin: plugins.md
  - Cookbook:
      - cookbook/index.md
      - cookbook/tasmota.md
      - cookbook/zigbee2mqtt.md
      - cookbook/shelly.md
      - cookbook/chirpstack.md
      - cookbook/opc-ua.md
      - cookbook/debezium.md
  - Reference:
      - reference/commands.md
      - reference/job-file.md
      - Sources:
          - file: reference/sources/file.md
          - http: reference/sources/http.md
          - kafka: reference/sources/kafka.md
          - mqtt: reference/sources/mqtt.md
          - webhook: reference/sources/webhook.md
      - Decoders:
          - reference/decoders.md
          - avro: reference/decoders/avro.md
          - protobuf: reference/decoders/protobuf.md
          - jsonschema: reference/decoders/jsonschema.md
          - sparkplug: reference/decoders/sparkplug.md
      - Processors:
          - script: reference/processors/script.md
          - mapping: reference/processors/mapping.md
          - tables: reference/processors/tables.md
          - commands: reference/processors/commands.md
          - sparkplug: reference/processors/sparkplug.md
          - skip: reference/processors/skip.md
      - Transforms:
          - reference/transforms.md
          - window: reference/transforms/window.md
          - rate: reference/transforms/rate.md
          - deadband: reference/transforms/deadband.md
          - silence: reference/transforms/silence.md
      - Sinks:
          - store: reference/sinks/store.md
          - postgres: reference/sinks/postgres.md
          - delta: reference/sinks/delta.md
          - file: reference/sinks/file.md
          - influxdb: reference/sinks/influxdb.md
          - atsd: reference/sinks/atsd.md
          - mqtt: reference/sinks/mqtt.md
          - kafka: reference/sinks/kafka.md
          - http: reference/sinks/http.md
      - reference/scripts.md
      - reference/script-tokens.md
      - reference/script-dates.md
      - reference/records.md
      - reference/delivery.md
      - reference/history.md
      - reference/store.md
      - reference/store-format.md
      - reference/targets.md
      - reference/connections.md
      - reference/item-lists.md
      - reference/placeholders.md
      - reference/guesses.md
      - reference/sandbox.md
      - reference/library.md
      - reference/plugin-api.md
  - About:
      - performance.md
      - architecture.md
      - fault-campaign.md
