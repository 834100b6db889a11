from common import connect, env, repeat, say

client = connect()
subscriber = client.pubsub()
subscriber.subscribe("redis-py")


def step(number):
    key = f"{env['KEY_PREFIX']}redis-py:{number}"
    client.set(key, 1)
    say("wrote", key)
    client.publish("redis-py", key)
    while subscriber.get_message():
        say("heard")


repeat(step, 0.05)
