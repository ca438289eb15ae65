import hashlib
import sys

from django.http import HttpRequest, HttpResponse
from django.urls import path


def prefix(request: HttpRequest) -> HttpResponse:
    return HttpResponse(sys.prefix)


def client(request: HttpRequest) -> HttpResponse:
    return HttpResponse(f"{request.scheme} {request.META['REMOTE_ADDR']}")


def upload(request: HttpRequest) -> HttpResponse:
    return HttpResponse(hashlib.sha256(request.FILES["file"].read()).hexdigest())


urlpatterns = [path("", prefix), path("client", client), path("upload", upload)]
