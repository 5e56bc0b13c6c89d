#include "rpc/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <time.h>

#include "base/memory.h"
#include "rpc/tls_session.h"

struct rpc_tls {
	SSL_CTX *context;
};

static const unsigned char protocols[] = { 2, 'h', '2' };

static int choose_protocol(SSL *session, const unsigned char **chosen, unsigned char *size,
			   const unsigned char *offered, unsigned offered_size, void *context)
{
	return SSL_select_next_proto((unsigned char **)chosen, size, protocols, sizeof(protocols),
				     offered, offered_size) == OPENSSL_NPN_NEGOTIATED
		       ? SSL_TLSEXT_ERR_OK
		       : SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* OpenSSL would ask on the terminal, which a service lacks. */
static int refuse_passphrase(char *buffer, int size, int is_writing, void *was_asked)
{
	if (was_asked)
		*(bool *)was_asked = true;
	return -1;
}

static int unusable(const char *option, const char *path, const char *wanted, struct error *error)
{
	unsigned long code = ERR_peek_error();

	if (ERR_SYSTEM_ERROR(code))
		return error_set(error, ERR_GET_REASON(code), "cannot read --tls-%s '%s': %s",
				 option, path, strerror(ERR_GET_REASON(code)));
	return error_set(error, EINVAL, "cannot use --tls-%s '%s' (%s); give %s, as PEM", option,
			 path, ERR_reason_error_string(code) ?: "unreadable", wanted);
}

static int load_files(SSL_CTX *context, const struct rpc_tls_files *files, struct error *error)
{
	bool is_encrypted = false;

	SSL_CTX_set_default_passwd_cb(context, refuse_passphrase);
	if (SSL_CTX_use_certificate_chain_file(context, files->cert) != 1)
		return unusable("cert", files->cert, "this side's certificate", error);
	SSL_CTX_set_default_passwd_cb_userdata(context, &is_encrypted);

	bool has_key = SSL_CTX_use_PrivateKey_file(context, files->key, SSL_FILETYPE_PEM) == 1 &&
		       SSL_CTX_check_private_key(context) == 1;

	SSL_CTX_set_default_passwd_cb_userdata(context, NULL);
	if (!has_key && is_encrypted)
		return error_set(error, EINVAL,
				 "--tls-key '%s' needs a passphrase; make a copy without one, with "
				 "'openssl pkey'",
				 files->key);
	if (!has_key)
		return unusable("key", files->key, "the private key of --tls-cert", error);
	if (SSL_CTX_load_verify_locations(context, files->ca, NULL) != 1)
		return unusable("ca", files->ca, "the certificate that signed the other side's",
				error);
	return 0;
}

int rpc_tls_load(const struct rpc_tls_files *files, enum rpc_side side, struct rpc_tls **tls,
		 struct error *error)
{
	const char *missing = !files->cert  ? "cert"
			      : !files->key ? "key"
			      : !files->ca  ? "ca"
					    : NULL;

	*tls = NULL;
	if (!files->cert && !files->key && !files->ca)
		return 0;
	if (missing)
		return error_usage(
			error, "mutual TLS needs --tls-cert, --tls-key and --tls-ca; add --tls-%s",
			missing);

	SSL_CTX *context =
		SSL_CTX_new(side == RPC_SERVER ? TLS_server_method() : TLS_client_method());
	int failure = context ? load_files(context, files, error)
			      : error_set(error, EIO, "OpenSSL cannot start; check openssl.cnf");

	ERR_clear_error();
	if (failure) {
		SSL_CTX_free(context);
		return failure;
	}
	/* What HTTP/2 demands of TLS 1.2. */
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20");
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_num_tickets(context, 0);
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
	/* So that --tls-ca may be an intermediate authority. */
	X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_PARTIAL_CHAIN);
	if (side == RPC_SERVER)
		SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
	else
		SSL_CTX_set_alpn_protos(context, protocols, sizeof(protocols));
	/* Checking a certificate's dates would read the time zone's file later. */
	tzset();
	*tls = xcalloc(1, sizeof(**tls));
	(*tls)->context = context;
	return 0;
}

void rpc_tls_free(struct rpc_tls *tls)
{
	if (tls)
		SSL_CTX_free(tls->context);
	free(tls);
}

SSL *tls_session_new(struct rpc_tls *tls, const char *server)
{
	SSL *session = SSL_new(tls->context);
	BIO *in = BIO_new(BIO_s_mem()), *out = BIO_new(BIO_s_mem());

	if (!session || !in || !out)
		abort();
	SSL_set_bio(session, in, out);
	if (!server) {
		SSL_set_accept_state(session);
		return session;
	}

	/* A certificate has neither an address's zone nor a name's last dot. */
	size_t length = strcspn(server, "%");
	char *name = xstrndup(server, length - (length > 1 && server[length - 1] == '.'));
	X509_VERIFY_PARAM *wanted = SSL_get0_param(session);

	SSL_set_connect_state(session);
	if (X509_VERIFY_PARAM_set1_ip_asc(wanted, name) != 1) {
		if (!*name || X509_VERIFY_PARAM_set1_host(wanted, name, 0) != 1)
			abort();
		SSL_set_tlsext_host_name(session, name);
	}
	free(name);
	return session;
}

void tls_session_explain(SSL *session, char *text, size_t size)
{
	long verdict = SSL_get_verify_result(session);
	unsigned long code = ERR_peek_error();
	int reason = ERR_GET_REASON(code);
	const char *cause = ERR_reason_error_string(code) ?: "closed";

	if (verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH)
		snprintf(text, size,
			 "its certificate is for another name; use a name or address from its "
			 "subjectAltName");
	else if (verdict != X509_V_OK)
		snprintf(text, size, "its certificate is not trusted (%s); check it and --tls-ca",
			 X509_verify_cert_error_string(verdict));
	else if (reason == SSL_R_WRONG_VERSION_NUMBER || reason == SSL_R_HTTP_REQUEST)
		snprintf(text, size, "it does not speak TLS; use TLS on both sides");
	else if (reason > SSL_AD_REASON_OFFSET && reason <= SSL_AD_REASON_OFFSET + UINT8_MAX)
		snprintf(text, size, "it refused TLS (%s); check that it trusts --tls-cert", cause);
	else
		snprintf(text, size, "TLS failed (%s); check the certificates of both sides",
			 cause);
	ERR_clear_error();
}
