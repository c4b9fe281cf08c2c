"""A bucket on a real S3 server (moto) on loopback."""

import io
import logging
from contextlib import contextmanager

import boto3
import pyarrow as pa
import pyarrow.parquet as pq
from moto.server import ThreadedMotoServer

from tests.harness.jobs import make_job

# It starts like a port, and has every character that delimits a part of a URI.
SECRET = "7/hunter2?#@hunter2"


@contextmanager
def run_s3_server():
    """Run an S3 server, and yield its port."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield server.get_host_and_port()[1]
    server.stop()


class Bucket:
    """A new bucket. The test accesses it directly, and the code under test through `relay`."""

    def __init__(self, port, relay):
        self.relay = relay
        self.name = f"bucket{relay.server_address[1]}"
        self._bucket = boto3.resource(
            "s3",
            endpoint_url=f"http://127.0.0.1:{port}",
            aws_access_key_id="key",
            aws_secret_access_key=SECRET,
            region_name="us-east-1",
        ).Bucket(self.name)
        self._bucket.create()

    def put_object(self, key, content):
        self._bucket.put_object(Key=key, Body=content)

    def read_objects(self, prefix):
        """Return the content of the objects whose key starts with `prefix`, by key."""
        summaries = self._bucket.objects.filter(Prefix=prefix)
        return {summary.key: summary.get()["Body"].read() for summary in summaries}

    def get_uri(self, key):
        endpoint = f"127.0.0.1:{self.relay.server_address[1]}"
        return f"s3://key:{SECRET}@{self.name}/{key}?scheme=http&endpoint_override={endpoint}"

    def make_job(self, pattern="in", **input_keys):
        """Return a job with small shards that reads `pattern` and writes to `out` in this bucket."""
        return make_job(self.get_uri(pattern), self.get_uri("out"), piece_bytes=2500, **input_keys)

    def read_output_table(self):
        parts = self.read_objects("out/part-").values()
        return pa.concat_tables(pq.read_table(io.BytesIO(part)) for part in parts)
