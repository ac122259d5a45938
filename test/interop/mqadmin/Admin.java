import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import org.apache.rocketmq.tools.command.MQAdminStartup;

/**
 * Runs mqadmin many times in one JVM. Each line of standard input is a command line, split at
 * tabs. Each line of standard output is, in Base64, all that one command printed.
 */
public final class Admin extends MQAdminStartup {
    public static void main(String[] args) {
        PrintStream answers = System.out;
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).lines().forEach(line -> {
            var output = new ByteArrayOutputStream();
            var printer = new PrintStream(output, true, StandardCharsets.UTF_8);
            System.setOut(printer);
            System.setErr(printer);
            SUB_COMMANDS.clear(); // Some commands keep a client that they have shut down.
            MQAdminStartup.main(line.split("\t"));
            answers.println(Base64.getEncoder().encodeToString(output.toByteArray()));
        });
        System.exit(0);
    }
}
