# shellcheck shell=bash disable=SC2154
# Debian's own fail2ban and CrowdSec, as scripts/setup has unpacked them, on the test's server.

readonly CROWDSEC_API=198.18.0.2:8080

# prepare_fail2ban JAIL:SETTING...: each jail bans for one line that `offend` writes.
prepare_fail2ban() {
	local jail
	need_unpacked fail2ban
	export PYTHONPATH=$UNPACKED/fail2ban/usr/lib/python3/dist-packages PYTHONDONTWRITEBYTECODE=1
	cp -r "$UNPACKED/fail2ban/etc/fail2ban" /etc
	rm /etc/fail2ban/jail.d/*
	cp "$ROOT/packaging/fail2ban/weir.py" /etc/fail2ban/action.d
	mkdir /run/fail2ban
	cat >/etc/fail2ban/fail2ban.local <<-END
		[Definition]
		logtarget = $PWD/fail2ban.out
		dbfile = $PWD/fail2ban.db
		allowipv6 = yes
	END
	cat >/etc/fail2ban/filter.d/failures.conf <<-'END'
		[Definition]
		failregex = ^\s*failure from <SUBNET>$
		datepattern = ^{EPOCH}
	END
	cat >/etc/fail2ban/jail.local <<-END
		[DEFAULT]
		action = weir.py
		filter = failures
		maxretry = 1
		findtime = 1d
		usedns = no
		ignoreself = false
	END
	for jail; do
		: >"${jail%%:*}.log"
		printf '%b\n' "[${jail%%:*}]" 'enabled = true' 'backend = polling' \
			"logpath = $PWD/${jail%%:*}.log" "${jail#*:}" >>/etc/fail2ban/jail.local
	done
}

fail2ban() {
	/usr/bin/python3 "$UNPACKED/fail2ban/usr/bin/fail2ban-client" -c /etc/fail2ban "$@"
}

start_fail2ban() {
	start fail2ban /usr/bin/python3 "$UNPACKED/fail2ban/usr/bin/fail2ban-server" -c /etc/fail2ban \
		-xf start
	await said fail2ban '*Server ready*'
}

# offend JAIL SECONDS_AGO ADDRESS...
offend() {
	printf "$((EPOCHSECONDS - $2)) failure from %s\n" "${@:3}" >>"$1.log"
}

cscli() {
	"$UNPACKED/crowdsec/usr/bin/cscli" -c /etc/crowdsec/config.yaml --error "$@"
}

is_listening() {
	[[ $(ss -Hltn src "$1") ]]
}

# Only its local API runs, with no account at the central one.
start_crowdsec() {
	need_unpacked crowdsec
	mkdir -p /etc/crowdsec/{hub,data}
	cp "$UNPACKED"/crowdsec/etc/crowdsec/{profiles,simulation}.yaml /etc/crowdsec
	echo '{}' >/etc/crowdsec/hub/.index.json
	: >/etc/crowdsec/credentials.yaml
	cat >/etc/crowdsec/config.yaml <<-END
		common: {log_media: stdout, log_level: error}
		config_paths: {config_dir: /etc/crowdsec, data_dir: /etc/crowdsec/data, hub_dir: /etc/crowdsec/hub}
		cscli: {output: raw}
		db_config: {type: sqlite, db_path: /etc/crowdsec/data/crowdsec.db, use_wal: true}
		api:
		  client: {credentials_path: /etc/crowdsec/credentials.yaml}
		  server: {listen_uri: "$CROWDSEC_API", profiles_path: /etc/crowdsec/profiles.yaml}
		prometheus: {enabled: false}
	END
	succeeds cscli machines add test --password secret --url "http://$CROWDSEC_API/" --force
	succeeds cscli bouncers add weir --key test-key
	start crowdsec "$UNPACKED/crowdsec/usr/bin/crowdsec" -c /etc/crowdsec/config.yaml -no-cs
	await is_listening $CROWDSEC_API
}

# start_bouncer FEED_VIA_STDIN: with Debian's settings, and a .local file over them.
start_bouncer() {
	need_unpacked crowdsec-custom-bouncer
	cp "$UNPACKED"/crowdsec-custom-bouncer/etc/crowdsec/bouncers/*.yaml bouncer.yaml
	cat >bouncer.yaml.local <<-END
		bin_path: $ROOT/packaging/crowdsec/crowdsec-bouncer
		feed_via_stdin: $1
		total_retries: -1
		update_frequency: 200ms
		cache_retention_duration: 100ms
		api_url: http://$CROWDSEC_API/
		api_key: test-key
		log_mode: stdout
		log_level: error
		prometheus: {enabled: false}
	END
	start bouncer "$UNPACKED/crowdsec-custom-bouncer/usr/bin/crowdsec-custom-bouncer" -c bouncer.yaml
}
