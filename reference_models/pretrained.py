"""Loading from the Hugging Face hub or a folder."""

from typing import Any

from reference_models.errors import ModelError


def load(loader: Any, name: str, **arguments: Any) -> Any:
    """Call `loader.from_pretrained`, quietly, without remote code and with one clear error."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        return loader.from_pretrained(name, trust_remote_code=False, **arguments)
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"cannot load the model {name!r}: {cause}\n"
            "Check the name and the network, or give the path of a folder that holds the model."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
