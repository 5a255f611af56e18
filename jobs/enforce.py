"""The `enforcer` command as a Spark job: spark-submit jobs/enforce.py write TABLE SOURCE"""

import sys

from enforcer.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
