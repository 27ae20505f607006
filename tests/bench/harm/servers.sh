# shellcheck shell=bash disable=SC2154
# The servers that the examples guard or call.

make_certificate() {
	succeeds openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 \
		-subj /CN=test -addext "subjectAltName=IP:$SERVER,IP:$CLIENT" -keyout key.pem -out cert.pem
}

# is_listening PORT
is_listening() {
	[[ $(ss -Htln sport "$1") ]]
}

# start_site LISTEN_LINES [COMMAND...]: nginx in a folder of its own, with slow answers from port 9000
# and WebSockets from port 9001.
start_site() {
	local work=$PWD
	cd "$(mktemp -d -p .)" || exit
	head -c 10000 /dev/zero >index.html
	ln -s "$work/large" large
	start_nginx "${@:2}" <<-END
		server {
			$1
			ssl_certificate $work/cert.pem; ssl_certificate_key $work/key.pem;
			ssl_protocols TLSv1.3;
			location /upload { dav_methods PUT; client_max_body_size 0; }
			location /200/ { proxy_pass http://$SERVER:9000; }
			location /socket {
				proxy_pass http://$SERVER:9001; proxy_http_version 1.1;
				proxy_set_header Upgrade \$http_upgrade; proxy_set_header Connection upgrade;
			}
		}
	END
	cd "$work" || exit
}

start_backends() {
	respond 9000 --workers 64
	# shellcheck disable=SC2016
	start websocketd websocketd --address "$SERVER" --port 9001 \
		sh -c 'while read -r line; do sleep 2; echo "$line"; done'
	await is_listening 9001
}

# The private /etc gets accounts of its own, so that a login reads nobody's home.
start_sshd() {
	rm /etc/passwd
	printf '%s\n' "root:x:0:0::$PWD:/bin/sh" 'sshd:*:100:65534::/run/sshd:/bin/false' >/etc/passwd
	echo 'root:*:::::::' >/etc/shadow
	mkdir -m 755 /run/sshd
	ssh-keygen -q -t ed25519 -N '' -f host-key
	ssh-keygen -q -t ed25519 -N '' -f user-key
	echo "$SERVER $(<host-key.pub)" >known-hosts
	start sshd "$(command -v sshd)" -D -f /dev/null -E "$PWD/sshd.log" -h "$PWD/host-key" \
		-o "ListenAddress $SERVER" -o "AuthorizedKeysFile $PWD/user-key.pub" -o 'StrictModes no' \
		-o 'PidFile none'
	await is_listening 22
}

# It answers every name from its own data, and so asks nobody.
start_unbound() {
	write_unbound_config unbound "$SERVER@53" <<-END
		interface: $SERVER@853
		tls-service-key: $PWD/key.pem
		tls-service-pem: $PWD/cert.pem
		incoming-num-tcp: 1000
		so-rcvbuf: 4m
		access-control: 100.64.0.0/10 allow
		local-zone: "." redirect
		local-data: ". A $SERVER"
	END
	echo 'www.example.test A' >queries
	start unbound unbound -d -c unbound.conf 2>unbound.log
	await is_listening 853
}
