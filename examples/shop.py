"""The worker of a small shop, with five everyday reasons for a slow job. Try to find them:

    vmtrace run examples/shop.py
    vmtrace slow vmtrace.json.gz

An argument sets the number of jobs. The reasons are listed at the end of this file.
"""

import json
import random
import re
import sys
import time

import vmtrace

COLOURS = ["amber", "black", "coral", "green", "ivory", "navy", "plum", "slate"]
THINGS = ["bowl", "chair", "clock", "kettle", "lamp", "mug", "rug", "shelf", "vase"]


class Product:
    def __init__(self, number, title, price):
        self.number = number
        self.title = title
        self.price = price
        self.reviews = []


class Book(Product):
    tax = 0.05


class Food(Product):
    tax = 0.0


class Furniture(Product):
    tax = 0.2


class Gadget(Product):
    tax = 0.2


class Garment(Product):
    tax = 0.12


class Toy(Product):
    tax = 0.15


class Review:
    def __init__(self, product, stars):
        self.product = product
        self.stars = stars
        self.replies = []


def total_with_tax(products):
    total = 0.0
    for product in products:
        total += product.price * (1.0 + product.tax)
    return round(total, 2)


def rating(product):
    return sum(review.stars for review in product.reviews) / max(len(product.reviews), 1)


def describe(product):
    return {"title": product.title.title(), "price": product.price, "rating": round(rating(product), 1)}


def ask_bank(amount):
    time.sleep(0.03 if amount > 1650 else 0.001)


class Shop:
    def __init__(self, size):
        self.random = random.Random(2016)
        self.products = [self.make_product(number) for number in range(size)]
        self.banned_sellers = [f"seller{number}" for number in range(2000)]
        self.takings = 0.0

    def make_product(self, number):
        kind = self.random.choice([Book, Food, Furniture, Gadget, Garment, Toy])
        title = f"{self.random.choice(COLOURS)} {self.random.choice(THINGS)}"
        return kind(number, title, self.random.randrange(200, 20000) / 100)

    def browse(self):
        with vmtrace.timer("db"):
            page = self.random.sample(self.products, 60)
        with vmtrace.timer("render"):
            return json.dumps([describe(product) for product in sorted(page, key=rating, reverse=True)])

    def search(self):
        wanted = self.random.choice(THINGS)
        with vmtrace.timer("db"):
            found = [product for product in self.products if wanted in product.title]
        return len(found), total_with_tax(found)

    def checkout(self):
        amount = total_with_tax(self.random.sample(self.products, self.random.randint(1, 14)))
        ask_bank(amount)
        self.takings += amount

    def moderate(self):
        text = f"Cheaper from seller{self.random.randrange(5000)}, honestly"
        return [name for name in self.banned_sellers if re.search(rf"\b{name}\b", text, re.IGNORECASE)]

    def add_reviews(self):
        for product in self.random.choices(self.products, k=4000):
            product.reviews.append(Review(product, product.number % 5 + 1))

    def send_statement(self):
        from email.message import EmailMessage

        message = EmailMessage()
        message["Subject"] = "Takings so far"
        message.set_content(f"{self.takings:.2f}")
        return message.as_bytes()


def main(jobs):
    shop = Shop(size=20_000)
    weights = {
        shop.browse: 55,
        shop.search: 20,
        shop.checkout: 12,
        shop.add_reviews: 10,
        shop.send_statement: 2,
        shop.moderate: 0.4,
    }
    for number, job in enumerate(shop.random.choices(list(weights), list(weights.values()), k=jobs)):
        with vmtrace.span(job.__name__, job=number):
            job()
    print(f"{jobs} jobs done, {shop.takings:.2f} taken")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 800)

# What there is to find:
# - The first send_statement pays for importing the email package.
# - add_reviews grows the heap, so now and then a job waits for a full collection.
# - moderate uses more patterns than the re module caches, so it compiles them all every time.
# - checkout blocks in ask_bank, and for longer on a large order.
# - total_with_tax reads attributes of six classes on one line, which defeats its inline caches.
