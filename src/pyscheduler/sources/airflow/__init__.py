"""The `airflow` source: DAGs, tasks and tries, through the REST API of Airflow 3."""
