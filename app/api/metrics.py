"""Prometheus metrics. Those of jobs are read from the store, so every replica gives the same."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.dispatch.service import Service
from kverify.results import Status

_BUCKETS_S = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600)


class _Jobs(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        counts, stored = self._service.dispatcher.counts(), self._service.store.count_by_status()
        jobs = GaugeMetricFamily("kverify_jobs", "Stored jobs", labels=["status"])
        for status in Status:
            jobs.add_metric([status], stored.get(status, 0))
        yield jobs
        yield GaugeMetricFamily("kverify_queue_depth", "Jobs and builds that wait for a worker", counts.queued)
        yield GaugeMetricFamily("kverify_workers_busy", "Jobs and builds that are running", counts.running)
        yield GaugeMetricFamily("kverify_workers", "How many can run at once", counts.workers)


class Metrics:
    def __init__(self, service: Service) -> None:
        self.registry = registry = CollectorRegistry()
        registry.register(_Jobs(service))
        ProcessCollector(registry=registry)
        self.answers = Counter("kverify_http_requests", "Answers", ["route", "status"], registry=registry)
        self.seconds = Histogram(
            "kverify_http_request_seconds", "Time to an answer", ["route"], registry=registry, buckets=_BUCKETS_S
        )


class Measured:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = time.monotonic(), 0

        async def measured(message: Message) -> None:
            nonlocal status
            await send(message)
            status = message.get("status", status)
            # After the body, which the caller is waiting for.
            if message["type"] != "http.response.start" and not message.get("more_body"):
                # The route's pattern, since a label for each path would grow without end.
                route = getattr(scope.get("route"), "path", "other")
                self._metrics.answers.labels(route, status).inc()
                self._metrics.seconds.labels(route).observe(time.monotonic() - started)

        await self._app(scope, receive, measured)
