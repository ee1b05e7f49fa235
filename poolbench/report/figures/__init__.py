"""The figures. Drawn without pyplot, so that no display is needed and no global state changes."""
