<!-- async-profiler's JFR reader, which scripts/install-test-tools downloads. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>cupper.tests</groupId>
  <artifactId>jfr-converter</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>tools.profiler</groupId>
      <artifactId>jfr-converter</artifactId>
      <version>4.5</version>
    </dependency>
  </dependencies>
</project>
