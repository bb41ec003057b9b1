"""Train with Lightning, which Hydra configures from the job's variables."""

import hydra
from with_lightning import fit


@hydra.main(version_base=None, config_path=".", config_name="with_hydra")
def main(config):
    fit(config.num_nodes, config.devices)


if __name__ == "__main__":
    main()
