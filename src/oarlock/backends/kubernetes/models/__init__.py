"""The models that a namespace keeps: their records in ConfigMaps, and their files on claims."""
