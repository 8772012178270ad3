"""Converts the JSON and Kafka jobs that Axibase Collector exports as XML."""
