from importlib import import_module

import_module("poolbench.cli.app").main()
