"""Starts the servers, tells the story, and cleans up."""

import os
import signal
import sys

from demo import story
from demo.brokers import BrokerError, mock_broker, real_broker
from demo.screen import Session, Watcher, say
from harness.postgres import Cluster


def main() -> None:
    servers = os.environ.get("BROKERS", "").strip()
    with real_broker(servers) if servers else mock_broker() as broker:
        say(broker.description)
        say("Building the extension and starting a throw-away PostgreSQL cluster on loopback.")
        with Cluster({"outbox.bootstrap_servers": broker.servers}) as cluster:
            cluster.create_database("shop", extension=False)
            with cluster.connect("shop") as connection, Watcher(broker.servers, broker.topic) as consumer:
                story.tell(Session(connection), consumer, broker, cluster)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except (BrokerError, TimeoutError) as error:
        sys.exit(f"demo: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
