import java.util.UUID;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.remoting.RPCHook;

/** What producers and consumers have in common. */
final class Clients {
    /** Replaces the client's 3 s, which a busy test machine can exceed. */
    static final int TIMEOUT_MILLIS = Integer.getInteger("driver.timeoutMillis");

    record Security(String key, String secret, String token, boolean tls) {
        /** Returns null for an anonymous client. */
        RPCHook hook() {
            return key == null ? null : new AclClientRPCHook(new SessionCredentials(key, secret, token));
        }
    }

    /** Gives the client its own id and connections, as if it ran in a separate process. */
    static void configure(ClientConfig client, String nameServer, Security security) {
        client.setUseTLS(security.tls());
        client.setNamesrvAddr(nameServer);
        client.setInstanceName(UUID.randomUUID().toString());
        client.setMqClientApiTimeout(TIMEOUT_MILLIS);
    }

    private Clients() {}
}
