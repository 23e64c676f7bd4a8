"""Runs client.py under Covey.

covey server job.yaml --out runs/flower --listen 127.0.0.1:8080
python with_covey.py 127.0.0.1:8080 1    # client 1, and likewise 2 and 3
"""

import sys

from covey_client import join_flower

from client import FlowerClient

join_flower(sys.argv[1], FlowerClient(int(sys.argv[2])), state=f"site-{sys.argv[2]}")
