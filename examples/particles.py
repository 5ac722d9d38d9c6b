"""A small simulation with three habits that defeat CPython's inline caches.

vmtrace run --enable ic_stats -o particles.json.gz examples/particles.py
vmtrace ic particles.json.gz
"""


class Vector:
    created = 0

    def __init__(self, x, y):
        self.x = x
        self.y = y
        Vector.created += 1


class Particle:
    def __init__(self, mass):
        self.mass = mass


class Settings:
    def __init__(self, **values):
        self.values = values

    def __getattr__(self, name):
        return self.values[name]


def total_mass(particles):
    total = 0.0
    for particle in particles:
        total += particle.mass
    return total


def fall(settings, steps):
    speed = Vector(0.0, 0.0)
    for _ in range(steps):
        speed = Vector(speed.x, speed.y + settings.gravity)
    return speed.y


def main():
    kinds = [type(name, (Particle,), {}) for name in ("Dust", "Spark", "Smoke", "Rain", "Snow")]
    particles = [kinds[number % 5](1.5) for number in range(5000)]
    print("mass", sum(total_mass(particles) for _ in range(1000)))
    print("speed", fall(Settings(gravity=0.5), 500_000))


if __name__ == "__main__":
    main()
