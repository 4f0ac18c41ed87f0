<?xml version="1.0" encoding="UTF-8"?>
<!-- Pins the jars of the broker that the tests and the benchmark start. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>outbox</groupId>
    <artifactId>servers</artifactId>
    <version>1</version>
  </parent>
  <artifactId>broker</artifactId>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>4.4.0</version>
    </dependency>
  </dependencies>
</project>
