"""Trains a small network with TensorFlow, a few steps at a time."""

import importlib
import sys

import tensorflow as tf
from tensorflow.python.profiler import trace
from traceme_job import Job, Recorder


class TensorFlowJob(Job):
    annotate = tf.profiler.experimental.Trace

    def __init__(self):
        self.recorder = Recorder("libtensorflow_framework.so.2")
        self.images = tf.random.normal([32, 24, 24, 8])
        self.labels = tf.range(32) % 10
        self.kernel = tf.Variable(tf.random.normal([3, 3, 8, 32], stddev=0.1))
        self.dense = tf.Variable(tf.random.normal([12 * 12 * 32, 10], stddev=0.01))

    @tf.function
    def learn(self):
        weights = self.kernel, self.dense
        with tf.GradientTape() as tape:
            features = tf.nn.relu(tf.nn.conv2d(self.images, self.kernel, 1, "SAME"))
            logits = tf.reshape(tf.nn.max_pool2d(features, 2, 2, "VALID"), [32, -1]) @ self.dense
            loss = tf.nn.sparse_softmax_cross_entropy_with_logits(self.labels, logits)
        for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            weight.assign_sub(1e-4 * gradient)
        return loss

    def step(self, number):
        with self.annotate("train", step_num=number, _r=1):
            tf.reduce_mean(self.learn()).numpy()

    def start_profiler(self, folder):
        tf.profiler.experimental.start(folder)

    def stop_profiler(self):
        tf.profiler.experimental.stop()

    def start_server(self, port):
        tf.profiler.experimental.server.start(int(port))

    def annotations_are_on(self):
        return trace.enabled() if callable(trace.enabled) else trace.enabled

    def load_jax(self, packages):
        sys.path.append(packages)
        self.other = importlib.import_module("jax_job").JaxJob()

    def jax(self, command, *arguments):
        return getattr(self.other, command)(*arguments)


if __name__ == "__main__":
    TensorFlowJob().serve()
