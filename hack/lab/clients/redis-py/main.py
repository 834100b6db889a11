"""An application that uses redis-py at its defaults. hack/lab/src/clients.rs describes what it prints."""

import itertools
import os
import time

from redis.cluster import RedisCluster
from redis.exceptions import RedisClusterException, RedisError

client = RedisCluster.from_url(os.environ["URI"])
subscriber = client.pubsub()
subscriber.subscribe("redis-py")
for number in itertools.count():
    key = f"redis-py:{number}"
    try:
        client.set(key, 1)
        print("wrote", key, flush=True)
        client.publish("redis-py", key)
        while subscriber.get_message():
            print("heard", flush=True)
    except (RedisError, RedisClusterException) as error:
        print("failed", error, flush=True)
    time.sleep(0.02)
