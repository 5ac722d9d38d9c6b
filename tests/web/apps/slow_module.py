from planted import spin

spin()
