"""A context of a kubeconfig, loaded by the official client, which takes a second to import."""

import logging
import os
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from ssl import VERIFY_X509_STRICT
from typing import Any

from msgspec import Struct

from pyscheduler.errors import SourceError

_POOL_SIZE = 16

# The client logs a credential plugin's failure to the root logger, which would write to the screen.
logging.getLogger().addHandler(logging.NullHandler())


class Context(Struct, frozen=True):
    name: str
    namespace: str
    server_url: str
    pool: Any  # a `urllib3.PoolManager` with the context's certificates and proxy
    get_authorization: Callable[[], str | None]  # refreshes an expired token


def load_context(paths: str, name: str | None) -> Context:
    """Load the context `name`, or the current one, from `paths`, in the format of `KUBECONFIG`."""
    if not find_spec("kubernetes"):
        raise SourceError(
            "the Kubernetes client is not installed; run: pip install 'pyscheduler[kubernetes]'"
        )
    if not any(map(os.path.exists, paths.split(os.pathsep))):
        raise SourceError(f"the kubeconfig {paths} does not exist; set `kubeconfig`")

    from kubernetes.client import Configuration
    from kubernetes.client.rest import RESTClientObject
    from kubernetes.config import ConfigException
    from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger
    from urllib3.util import create_urllib3_context

    configuration = Configuration()
    try:
        contents = KubeConfigMerger(paths).config
        names = [item["name"] for item in contents["contexts"].value]
        if (name := name or contents.safe_get("current-context")) not in names:
            problem = f"no context {name!r}" if name else "no current context"
            choices = f"; set `context` to one of: {', '.join(names)}" if names else ""
            raise SourceError(f"the kubeconfig {paths} has {problem}{choices}")
        loader = KubeConfigLoader(contents, name, config_base_path=None)
        loader.load_and_set(configuration)
        user_name = loader.current_context["context"].get("user")
        user = contents["users"].get_with_name(user_name, safe=True)
        plugin = user and (user.value.get("user") or {}).get("exec")
        if plugin and not (configuration.api_key or configuration.cert_file):
            raise SourceError(
                f"the credential plugin {plugin['command']} of the context {name!r} failed; "
                "`kubectl auth whoami` shows why"
            )
    except SourceError:
        raise
    except Exception as error:
        is_missing_file = isinstance(error, ConfigException) and "not exist" in str(error)
        if is_missing_file or isinstance(error, OSError):
            raise SourceError(f"the kubeconfig {paths} cannot be used: {error}") from None
        # Other messages quote the file, which holds credentials.
        raise SourceError(
            f"the kubeconfig {paths} is invalid; check it with `kubectl config view`"
        ) from None
    configuration.connection_pool_maxsize, configuration.keep_alive = _POOL_SIZE, True
    pool = RESTClientObject(configuration).pool_manager
    if configuration.verify_ssl and configuration.ssl_ca_cert:
        # Python requires extensions that the CAs of many clusters lack, and that kubectl does not.
        tls_context = pool.connection_pool_kw["ssl_context"] = create_urllib3_context()
        tls_context.verify_flags &= ~VERIFY_X509_STRICT
    return Context(
        loader.current_context["name"],
        loader.current_context["context"].get("namespace") or "default",
        configuration.host,
        pool,
        partial(configuration.get_api_key_with_prefix, "BearerToken"),
    )
