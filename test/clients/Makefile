# Installs the clients, then tests or lints. Needs a JDK (17 or later) with Maven, Python
# (3.11 or later) with venv, and Node (18 or later) with npm. RUN selects tests by name.
export AMQP_CLIENT_VERSIONS := 3.6.5 4.1.0 5.38.0
export SPRING_BOOT_VERSIONS := 3.5.16 4.1.3 4.2.0
export PERF_TEST_VERSION := 2.22.1
CHECKSTYLE_VERSION := 12.3.1

EXAMPLES := ../../examples
INSTALLED := ../../.local/clients
VENV := $(INSTALLED)/venv
CHECKSTYLE := $(INSTALLED)/jars/checkstyle/$(CHECKSTYLE_VERSION)
AMQP_CLIENTS := $(addprefix amqp-client/,$(AMQP_CLIENT_VERSIONS))
SPRING_BOOTS := $(addprefix spring-boot/,$(SPRING_BOOT_VERSIONS))
CLASSES := $(addprefix $(INSTALLED)/classes/,$(AMQP_CLIENTS) $(SPRING_BOOTS))

QUICK_JVM := -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
MVN := MAVEN_OPTS="$(QUICK_JVM) $$MAVEN_OPTS" mvn --batch-mode --quiet
JAVAC := javac $(addprefix -J,$(QUICK_JVM)) --release 17 -parameters -proc:none -Werror -Xlint:all,-classfile,-path

.PHONY: test lint install
.SECONDARY:

test: install
	go test -tags clients -count=1 -timeout 20m -run '$(value RUN)' $(TESTFLAGS) .

install: $(CLASSES) $(INSTALLED)/jars/perf-test/$(PERF_TEST_VERSION) $(VENV)/installed node/node_modules

# Compiling the classes is Java's type check. Maven then shows that the examples' own builds work.
lint: $(CLASSES) $(CHECKSTYLE) $(VENV)/installed node/node_modules
	java $(QUICK_JVM) -cp '$(CHECKSTYLE)/*' -Dorg.checkstyle.google.severity=error \
		com.puppycrawl.tools.checkstyle.Main -c /google_checks.xml java spring $(EXAMPLES)/*/src/main/java
	$(MVN) -f $(EXAMPLES)/java compile
	$(MVN) -f $(EXAMPLES)/spring compile
	$(VENV)/bin/ruff check --no-cache --config python/ruff.toml python $(EXAMPLES)/python
	$(VENV)/bin/ruff format --no-cache --config python/ruff.toml --diff python $(EXAMPLES)/python
	$(VENV)/bin/mypy --strict --cache-dir $(INSTALLED)/mypy $(EXAMPLES)/python
	cd node && npm run --silent lint

# From Spring Boot 4.2 on, starter-amqp speaks AMQP 1.0 and starter-rabbitmq takes its place.
STARTER = $(if $(filter 3.% 4.0.% 4.1.%,$(*F)),amqp,rabbitmq)

$(INSTALLED)/jars/%: pom.xml
	rm -rf $@ $@.partial
	$(MVN) -P $(*D) -Dwanted=$(*F) -Dstarter=$(STARTER) -DoutputDirectory=$(abspath $@.partial) \
		org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
	mv $@.partial $@

COMPILE = rm -rf $@ $@.partial && $(JAVAC) -cp '$</*' -d $@.partial $(filter %.java,$^) && mv $@.partial $@

$(INSTALLED)/classes/amqp-client/%: $(INSTALLED)/jars/amqp-client/% $(wildcard java/*.java)
	$(COMPILE)
$(INSTALLED)/classes/spring-boot/%: $(INSTALLED)/jars/spring-boot/% $(wildcard spring/*/*.java)
	$(COMPILE)

# The examples, and the test of recovery, use what only the newest versions have.
$(INSTALLED)/classes/$(lastword $(AMQP_CLIENTS)): java/recovery/Subscriber.java \
	$(wildcard $(EXAMPLES)/java/src/main/java/example/*.java)
$(addprefix $(INSTALLED)/classes/,$(SPRING_BOOTS)): $(wildcard $(EXAMPLES)/spring/src/main/java/example/*.java)

$(VENV)/installed: python/requirements.txt $(EXAMPLES)/python/requirements.txt
	python3 -m venv --clear $(VENV)
	$(VENV)/bin/pip install --quiet $(addprefix -r ,$^)
	touch $@

node/node_modules: node/package-lock.json
	cd node && npm ci --no-audit --no-fund
	touch $@
