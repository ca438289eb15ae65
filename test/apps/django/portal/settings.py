ALLOWED_HOSTS = ["portal.example.com"]
MIDDLEWARE = ["django.middleware.common.CommonMiddleware"]
ROOT_URLCONF = "portal.urls"
SECRET_KEY = "for tests only"
