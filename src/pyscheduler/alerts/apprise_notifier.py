"""Delivery through Apprise. Only this module imports it."""

import logging
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlencode

import msgspec
from apprise import Apprise, AppriseAsset, NotifyBase, NotifyType, OverflowMode
from apprise.plugins.custom_json import NotifyJSON
from apprise.plugins.email import NotifyEmail

from pyscheduler.alerts.events import AlertEvent
from pyscheduler.errors import DeliveryError
from pyscheduler.store.files import get_sidecar_path
from pyscheduler.text import sanitize_text

# The URL parameters by which plugins name an incident, and their actions that acknowledge one.
_INCIDENT_KEY_PARAMETERS = ("dedup", "alias", "entity_id")
_ACKNOWLEDGE_ACTIONS = ("acknowledge", "acknowledgement")
# Apprise and chat services turn `@name`, `<@id>` and `<!channel>` into notifications.
_MENTION_PREFIX = re.compile(r"(?<![^\W_])[@!](?=[\w&])|[@!](?=\S*\s*[>|])")
_ZERO_WIDTH_SPACE = "\u200b"
_MAX_TITLE_LENGTH = 250
_MIN_SECRET_LENGTH = 3

logging.getLogger("apprise").propagate = False  # its messages may quote parts of a URL


class AppriseNotifier:
    def __init__(self, url: str, store_path: Path | None, timeout_seconds: float) -> None:
        """Raise `DeliveryError` if Apprise rejects `url`."""
        self._url, self._timeout_seconds = url, timeout_seconds
        # Opsgenie and Jira close an alert by a request id, which Apprise keeps in this directory.
        storage_path = get_sidecar_path(store_path, "alerts") if store_path else None
        self._asset = AppriseAsset(
            app_id="pysched", app_desc="pysched", storage_path=storage_path, storage_mode="flush"
        )
        self._service = self._create_service(url)  # reused, so that Apprise's rate limit applies
        parameters: dict[str, Any] = self._service.template_args
        self._actions = parameters.get("action", {}).get("values", ())
        key_parameters = (name for name in _INCIDENT_KEY_PARAMETERS if name in parameters)
        self._key_parameter = next(key_parameters, None) if "map" in self._actions else None

    @property
    def is_paging(self) -> bool:
        return self._key_parameter is not None

    def send_alert(self, event: AlertEvent) -> None:
        if not (service := self._select_service(event)):
            return
        title, body = event.title[:_MAX_TITLE_LENGTH], event.body
        if isinstance(service, NotifyJSON):
            service.payload_extras.update(msgspec.to_builtins(event))
        if not isinstance(service, NotifyEmail):
            title, body = _disable_mentions(title), _disable_mentions(body)
        result = Apprise(service, asset=self._asset).notify(
            body,
            title,
            _get_notify_type(event),
            body_format="text",
            timeout=self._timeout_seconds,
            log_level=logging.WARNING,
        )
        if not result:
            messages = [entry.message for entry in result.logs()]
            raise DeliveryError(self._redact(messages[-1] if messages else "the service failed"))

    def _select_service(self, event: AlertEvent) -> NotifyBase | None:
        """Return the service to send `event` through, or None if it has no use for the event."""
        if not self._key_parameter:
            return self._service
        action: str | None = "map"  # triggers or resolves, by the `NotifyType`
        if event.event == "acknowledged":
            # A trigger in its place could reopen an incident that was resolved at the service.
            action = next((name for name in _ACKNOWLEDGE_ACTIONS if name in self._actions), None)
        if not action:
            return None
        query = urlencode({self._key_parameter: event.id, "action": action})
        return self._create_service(f"{self._url}{'&' if '?' in self._url else '?'}{query}")

    def _create_service(self, url: str) -> NotifyBase:
        if (service := Apprise.instantiate(url, asset=self._asset)) is None:
            raise DeliveryError("Apprise does not accept the URL; check its scheme and its parts")
        if service.overflow_mode == OverflowMode.UPSTREAM and not isinstance(service, NotifyJSON):
            service.overflow_mode = OverflowMode.TRUNCATE  # a service rejects a longer message
        return service

    def _redact(self, message: str) -> str:
        parts = re.split(r"[/:@?&=,#]", self._url.partition("://")[2])
        for part in sorted({*parts, *map(unquote, parts)}, key=len, reverse=True):
            if len(part) >= _MIN_SECRET_LENGTH:
                message = re.sub(re.escape(part), "***", message, flags=re.IGNORECASE)
        return sanitize_text(message).rstrip(".")


def _disable_mentions(text: str) -> str:
    return _MENTION_PREFIX.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)


def _get_notify_type(event: AlertEvent) -> NotifyType:
    if event.event == "resolved":
        return NotifyType.SUCCESS
    if event.event == "acknowledged":
        return NotifyType.INFO
    return NotifyType.FAILURE if event.severity == "critical" else NotifyType.WARNING
