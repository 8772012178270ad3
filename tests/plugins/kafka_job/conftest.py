from tests.support.influxdb import influx, influxd
from tests.support.kafka import built_in_kafka, kafka, real_kafka

__all__ = ["built_in_kafka", "influx", "influxd", "kafka", "real_kafka"]
