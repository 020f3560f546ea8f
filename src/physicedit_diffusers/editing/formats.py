"""The rule that all stored formats share."""


def refuse_newer(what: object, version: int, newest: int) -> None:
    if version > newest:
        raise ValueError(
            f"{what} has format version {version}, and this code reads up to {newest}. Upgrade physicedit-diffusers."
        )
