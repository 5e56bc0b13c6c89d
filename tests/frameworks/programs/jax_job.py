"""Trains a small network with JAX, a few steps at a time."""

import jax
import jax.numpy as jnp
from traceme_job import Job, Recorder


def loss(weights, inputs):
    for weight in weights:
        inputs = jnp.tanh(inputs @ weight)
    return jnp.mean((inputs - jnp.sort(jax.lax.stop_gradient(inputs))) ** 2)


@jax.jit
def learn(weights, inputs):
    gradients = jax.grad(loss)(weights, inputs)
    return [weight - 0.01 * gradient for weight, gradient in zip(weights, gradients, strict=True)]


class JaxJob(Job):
    annotate = jax.profiler.TraceAnnotation

    def __init__(self):
        self.recorder = Recorder("libjax_common.so", "xla_extension.so")
        keys = jax.random.split(jax.random.PRNGKey(1), 4)
        self.weights = [jax.random.normal(key, (256, 256)) / 16 for key in keys[1:]]
        self.inputs = jax.random.normal(keys[0], (128, 256))

    def step(self, number):
        with jax.profiler.StepTraceAnnotation("train", step_num=number):
            self.weights = jax.block_until_ready(learn(self.weights, self.inputs))

    def start_profiler(self, folder):
        jax.profiler.start_trace(folder)

    def stop_profiler(self):
        jax.profiler.stop_trace()

    def start_server(self, port):
        jax.profiler.start_server(int(port))


if __name__ == "__main__":
    JaxJob().serve()
