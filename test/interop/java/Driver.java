import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonDeserializer;
import com.google.gson.JsonPrimitive;
import com.google.gson.JsonSerializer;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Runs producers and consumers for the Go tests. It reads a JSON command from each
 * line of standard input, and writes a JSON event on each line of standard output.
 */
public final class Driver {
    /** A producer or a consumer is known by the id of the command that made it. */
    record Command(long id, String op, long target, Producer.Options producer, Consumers.Options consumer,
            String mode, List<Messages.Content> messages, Lookup lookup, String decision, boolean consumed) {}

    /** The outcome of command id, or a delivery to client target that awaits a verdict under id. */
    record Event(long id, String error, Messages.Receipt receipt, List<Messages.Delivery> found,
            long target, Messages.Delivery delivery, boolean asked) {
        static Event outcome(long id, String error, Messages.Receipt receipt, List<Messages.Delivery> found) {
            return new Event(id, error, receipt, found, 0, null, false);
        }
    }

    private static final Gson JSON = new GsonBuilder()
        .disableHtmlEscaping()
        .registerTypeAdapter(byte[].class, (JsonSerializer<byte[]>) (bytes, type, context) ->
            new JsonPrimitive(Base64.getEncoder().encodeToString(bytes)))
        .registerTypeAdapter(byte[].class, (JsonDeserializer<byte[]>) (text, type, context) ->
            Base64.getDecoder().decode(text.getAsString()))
        .create();

    private final PrintStream events = System.out;
    private final Map<Long, AutoCloseable> clients = new ConcurrentHashMap<>();
    private final Map<Long, CompletableFuture<Command>> verdicts = new ConcurrentHashMap<>();
    private final AtomicLong deliveries = new AtomicLong();

    public static void main(String[] args) throws Exception {
        var driver = new Driver();
        System.setOut(System.err); // The libraries print, too.
        ExecutorService threads = Executors.newCachedThreadPool();
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            Command command = JSON.fromJson(line, Command.class);
            if (command.op().equals("verdict")) {
                driver.verdicts.remove(command.id()).complete(command);
            } else {
                threads.execute(() -> driver.answer(command));
            }
        }
        System.exit(0);
    }

    private void answer(Command command) {
        try {
            write(run(command));
        } catch (Throwable failure) {
            var causes = new StringBuilder(failure.toString());
            for (Throwable cause = failure.getCause(); cause != null; cause = cause.getCause()) {
                causes.append(": ").append(cause);
            }
            write(Event.outcome(command.id(), causes.toString(), null, null));
        }
    }

    private Event run(Command command) throws Exception {
        Messages.Receipt receipt = null;
        List<Messages.Delivery> found = null;
        switch (command.op()) {
            case "send" -> receipt = producer(command).send(command.mode(), command.messages());
            case "request" -> found = List.of(producer(command).request(command.messages().get(0)));
            case "find" -> found = command.lookup().run(producer(command).producer);
            case "recall" -> producer(command).recall(command.lookup().topic(), command.lookup().id());
            case "transactor" -> clients.put(command.id(), new Transactor(command.producer(),
                (message, asked) -> deliver(command.id(), Messages.Delivery.of(message), asked).decision()));
            case "producer" -> clients.put(command.id(), new Producer(command.producer()));
            case "consumer" -> clients.put(command.id(),
                Consumers.start(command.consumer(), delivery -> deliver(command.id(), delivery, false).consumed()));
            case "close" -> clients.remove(command.target()).close();
            default -> throw new IllegalArgumentException("unknown op " + command.op());
        }
        return Event.outcome(command.id(), null, receipt, found);
    }

    private Producer producer(Command command) {
        return (Producer) clients.get(command.target());
    }

    private Command deliver(long client, Messages.Delivery delivery, boolean asked) {
        long id = deliveries.incrementAndGet();
        var verdict = new CompletableFuture<Command>();
        verdicts.put(id, verdict);
        write(new Event(id, null, null, null, client, delivery, asked));
        return verdict.join();
    }

    private void write(Event event) {
        events.writeBytes((JSON.toJson(event) + "\n").getBytes(StandardCharsets.UTF_8));
    }
}
