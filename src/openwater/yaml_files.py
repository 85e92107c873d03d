"""Reading YAML. PyYAML would let the last of two equal keys win without a word."""

from typing import Any

import yaml


class _RefusesRepeatedKeys(yaml.composer.Composer):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        mapping = super().compose_mapping_node(anchor)
        seen: dict[str, yaml.Node] = {}
        for key, value in mapping.value:
            if isinstance(key, yaml.ScalarNode):
                first = seen.setdefault(key.value, value)
                if first is not value and yaml.serialize(first) != yaml.serialize(value):
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value} is given twice, the second time on line "
                        f"{key.start_mark.line + 1}. Keep one."
                    )
        return mapping


class _Loader(_RefusesRepeatedKeys, yaml.SafeLoader):
    pass


class _TextLoader(_RefusesRepeatedKeys, yaml.BaseLoader):
    pass


def parse_yaml(content: str | bytes, *, as_text: bool = False) -> Any:
    """With `as_text` every scalar stays text, so `no` and `1.10` are kept as written. Raises YAMLError."""
    return yaml.load(content, _TextLoader if as_text else _Loader)
