from pymemcache import HashClient

from common import env, repeat, say

client = HashClient(env["SERVERS"].split(","), connect_timeout=1, timeout=1)


def step(number):
    key = f"pymemcache:{number}"
    say("wrote" if client.set(key, "1", noreply=False) else "failed", key)


repeat(step, 0.05)
