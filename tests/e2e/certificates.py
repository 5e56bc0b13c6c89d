"""A certificate authority of our own, for mutual TLS."""

import datetime
import ipaddress
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


class Identity(NamedTuple):
    cert: Path
    key: Path
    ca: Path

    @property
    def flags(self):
        return ["--tls-cert", self.cert, "--tls-key", self.key, "--tls-ca", self.ca]


def alternative_name(text):
    try:
        return x509.IPAddress(ipaddress.ip_address(text))
    except ValueError:
        return x509.DNSName(text)


class Authority:
    def __init__(self, folder, name="authority"):
        self.folder, self.name = folder, name
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.path = self.sign(name, self.key, x509.BasicConstraints(True, None), days=1)

    def sign(self, name, key, extension, days):
        now = datetime.datetime.now(datetime.UTC)
        subject, issuer = (x509.Name.from_rfc4514_string(f"CN={n}") for n in (name, self.name))
        certificate = (
            x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - datetime.timedelta(days=2))
            .not_valid_after(now + datetime.timedelta(days=days))
            .add_extension(extension, critical=False)
            .sign(self.key, hashes.SHA256())
        )
        path = self.folder / f"{self.name}-{name}.pem"
        path.write_bytes(certificate.public_bytes(PEM))
        return path

    def issue(self, name, *hosts, days=1):
        """`hosts` are the names and addresses that a server may be called by."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = x509.SubjectAlternativeName(map(alternative_name, hosts or [name]))
        cert = self.sign(name, key, names, days)
        form = PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        cert.with_suffix(".key").write_bytes(key.private_bytes(*form))
        return Identity(cert, cert.with_suffix(".key"), self.path)
