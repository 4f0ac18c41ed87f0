<?xml version="1.0" encoding="UTF-8"?>
<!-- Pins Kafka Connect and Debezium, which the benchmark races against. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>outbox</groupId>
    <artifactId>servers</artifactId>
    <version>1</version>
  </parent>
  <artifactId>connect</artifactId>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>connect-runtime</artifactId>
      <version>4.4.0</version>
    </dependency>
    <dependency>
      <groupId>io.debezium</groupId>
      <artifactId>debezium-connector-postgres</artifactId>
      <version>3.8.0.Final</version>
    </dependency>
  </dependencies>
</project>
