"""Work from real libraries. Each function sets up and returns a step that takes a few milliseconds."""

import asyncio
import copy
import importlib
import random
import sys
import threading

MARKDOWN = """
## Shipping *and* returns

Orders over **50** ship [free](rates.html "Rates"), and `express` costs extra.

1. Pack the item
2. Print the label
   - keep the receipt

> Refunds take up to five days.
"""
TABLE = """
{% macro cell(value) %}<td>{{ value }}</td>{% endmacro %}
<table>{% for row in rows %}<tr class="{{ loop.cycle('odd', 'even') }}">
{{ cell(row.name | title) }}{{ cell(row.price | round(1)) }}{{ cell(row.tags | join(', ')) }}
</tr>{% endfor %}</table>
"""


def rows(count):
    return [{"name": f"item <{n}>", "price": n * 1.37, "tags": ["new", "sale"]} for n in range(count)]


def pycparser():
    """call-heavy"""
    from pycparser import c_generator, c_parser

    source = "".join(
        f"int sum{n}(int *items, int count) {{ int total = 0;"
        f" for (int i = 0; i < count; i++) if (items[i] > {n}) total += items[i] * 2; return total; }}\n"
        for n in range(10)
    )
    parser = c_parser.CParser()
    return lambda: c_generator.CGenerator().visit(parser.parse(source))


def sqlglot():
    """call-heavy"""
    import sqlglot

    query = """
        select c.name, sum(o.total) as spent, rank() over (order by sum(o.total) desc)
        from customers c join orders o on o.customer = c.id
        where o.placed > '2020-01-01' and c.id in (select id from members where level >= 2)
        group by c.name having count(*) > 3 order by spent desc limit 10;
    """
    return lambda: sqlglot.transpile(query * 4, write="postgres")


def jinja2():
    """templates"""
    from jinja2 import Environment

    template, data = Environment(autoescape=True).from_string(TABLE), rows(250)
    return lambda: template.render(rows=data)


def pygments():
    """generators"""
    from pygments import formatters, highlight, lexers

    source = (
        'def total(items, tax=0.2):\n    """Add up."""\n    return sum(i.price for i in items) * tax\n' * 20
    )
    lexer, formatter = lexers.PythonLexer(), formatters.HtmlFormatter()
    return lambda: highlight(source, lexer, formatter)


def sqlalchemy():
    """an ORM"""
    from sqlalchemy import create_engine, orm, select

    class Base(orm.DeclarativeBase):
        pass

    class Item(Base):
        __tablename__ = "items"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        name: orm.Mapped[str]
        price: orm.Mapped[float]

    engine = create_engine("sqlite://")
    Base.metadata.create_all(engine)

    def step():
        with orm.Session(engine) as session:
            session.add_all(Item(id=n, name=f"item {n}", price=n / 3) for n in range(80))
            for floor in range(8):
                session.scalars(select(Item).where(Item.price > floor)).all()

    return step


def networkx():
    """allocation-heavy"""
    import networkx

    pick = random.Random(1).randrange
    edges = [(pick(500), pick(500), {"weight": pick(1, 9)}) for _ in range(1500)]
    return lambda: networkx.single_source_dijkstra(networkx.Graph(edges).to_directed(), edges[0][0])


def deepcopy():
    """id()-heavy"""
    import tomlkit

    tables = (f'[server{n}]\nhost = "h{n}"  # a note\nports = [80, 443]\nup = true\n' for n in range(12))
    document = tomlkit.parse("".join(tables))
    return lambda: copy.deepcopy(document)


def imports():
    """import-heavy"""

    def step():
        for name in [name for name in sys.modules if name.startswith("markdown_it")]:
            del sys.modules[name]
        importlib.import_module("markdown_it")

    return step


def threads():
    """threaded"""
    from markdown_it import MarkdownIt

    render = MarkdownIt().render

    def step():
        workers = [threading.Thread(target=render, args=(MARKDOWN * 4,)) for _ in range(4)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()

    return step


def tasks():
    """asyncio"""
    from jsonschema import Draft202012Validator

    properties = {"name": {"type": "string"}, "price": {"minimum": 0}, "tags": {"items": {"type": "string"}}}
    validator = Draft202012Validator({"items": {"properties": properties, "required": ["name"]}})

    async def handle(batch):
        for _ in range(3):
            await asyncio.sleep(0)
            validator.validate(batch)

    async def serve():
        await asyncio.gather(*(handle(rows(4)) for _ in range(10)))

    return lambda: asyncio.run(serve())


WORKLOADS = {
    setup.__name__: setup
    for setup in (
        pycparser,
        sqlglot,
        jinja2,
        pygments,
        sqlalchemy,
        networkx,
        deepcopy,
        imports,
        threads,
        tasks,
    )
}
