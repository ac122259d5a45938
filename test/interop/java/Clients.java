import java.util.UUID;
import org.apache.rocketmq.client.ClientConfig;

/** What producers and consumers have in common. */
final class Clients {
    /** Replaces the client's 3 s, which a busy test machine can exceed. */
    static final int TIMEOUT_MILLIS = Integer.getInteger("driver.timeoutMillis");

    /** Gives the client its own id and connections, as if it ran in a separate process. */
    static void configure(ClientConfig client, String nameServer) {
        client.setNamesrvAddr(nameServer);
        client.setInstanceName(UUID.randomUUID().toString());
        client.setMqClientApiTimeout(TIMEOUT_MILLIS);
    }

    private Clients() {}
}
