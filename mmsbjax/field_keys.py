"""Tables from a class's field names to the keys of saved files, so that renaming a field changes no file."""

from collections.abc import Mapping
from typing import Any


class FieldKeys(dict[str, str]):
    """Field name to saved key. The keys are the file format: change one only with a migration."""

    def serialize(self, value: object) -> dict[str, Any]:
        return {key: getattr(value, field) for field, key in self.items()}

    def deserialize(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """The constructor arguments by field name. A missing key raises `KeyError`."""
        return {field: record[key] for field, key in self.items()}
