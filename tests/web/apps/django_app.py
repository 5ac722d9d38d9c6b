import os

import planted
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.http import FileResponse, HttpResponse, StreamingHttpResponse
from django.urls import include, path, re_path
from django.views import View
from django.views.decorators.cache import never_cache

if not settings.configured:
    settings.configure()
settings.ROOT_URLCONF = __name__
settings.ALLOWED_HOSTS = ["127.0.0.1"]
settings.MIDDLEWARE = [*settings.MIDDLEWARE, "django.middleware.common.CommonMiddleware"]


@never_cache
def work(request, kind):
    return HttpResponse(planted.work(kind))


async def work_on_loop(request, kind):
    return HttpResponse(await planted.work_on_loop(kind))


class Item(View):
    def get(self, request, **names):
        return HttpResponse("item")


def stream(request):
    return StreamingHttpResponse(planted.chunks_on_loop() if hasattr(request, "scope") else planted.chunks())


def file(request):
    return FileResponse(open(planted.__file__, "rb"))


def fail(request):
    raise LookupError("planted failure")


urlpatterns = [
    path("job/<kind>", work_on_loop if os.environ.get("ASYNC_VIEW") else work),
    path("items/<id>", Item.as_view()),
    path("stream", stream),
    path("file", file),
    path("fail", fail),
    path("shops/<shop>/", include([re_path(r"^items/(?P<id>[\w-]+)$", Item.as_view())])),
]
wsgi = get_wsgi_application()
asgi = get_asgi_application()
