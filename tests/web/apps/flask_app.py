import planted
from flask import Blueprint, Flask, send_file
from flask.views import MethodView

from vmtrace.integrations.wsgi import VmtraceMiddleware

app = Flask(__name__)


@app.get("/job/<kind>")
def work(kind):
    return planted.work(kind)


class Item(MethodView):
    def get(self, **names):
        return "item"


@app.get("/stream")
def stream():
    return planted.chunks()


@app.get("/file")
def file():
    return send_file(planted.__file__)


@app.get("/fail")
def fail():
    raise LookupError("planted failure")


app.add_url_rule("/items/<id>", view_func=Item.as_view("item"))
shop = Blueprint("shop", __name__)
shop.add_url_rule("/items/<id>", view_func=Item.as_view("item"))
app.register_blueprint(shop, url_prefix="/shops/<shop>")
wrapped = VmtraceMiddleware(app)
