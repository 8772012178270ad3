from tests.support.influxdb import influx, influxd
from tests.support.kafka import built_in_kafka, kafka, real_kafka
from tests.support.postgres import postgres, postgres_server

__all__ = ["built_in_kafka", "influx", "influxd", "kafka", "postgres", "postgres_server", "real_kafka"]
