"""Trains a pricer: python scripts/train.py model=pinn asset=exchange"""

import sys

from pricing_nn.cli.main import train

if __name__ == "__main__":
    sys.exit(train())
