"""Running untrusted code. The modules that confined processes load import little, so that forks stay cheap."""
