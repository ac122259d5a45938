import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;
import java.util.zip.CRC32;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.Message;

/**
 * Threads that share a producer and send synchronously. After "ready", each line of input gets a line of output:
 *
 * <pre>
 * open NAME_SERVER TOPIC                    ok
 * send THREADS BODY_BYTES COUNT MILLIS      CONFIRMED REFUSED FIRST_REFUSAL
 * close                                     ok
 * </pre>
 *
 * A body is its number, random bytes, and the CRC-32 of both.
 */
public class Senders {
    private DefaultMQProducer producer;
    private String topic;

    public static void main(String[] args) throws Exception {
        Senders senders = new Senders();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        try {
            for (String line; (line = input.readLine()) != null; ) {
                System.out.println(senders.obey(line.split(" ")));
            }
        } catch (Exception e) {
            e.printStackTrace();
        }
        System.exit(0);
    }

    private String obey(String[] words) throws Exception {
        switch (words[0]) {
            case "open" -> open(words[1], words[2]);
            case "close" -> producer.shutdown();
            default -> {
                return send(Integer.parseInt(words[1]), Integer.parseInt(words[2]), Long.parseLong(words[3]), Long.parseLong(words[4]));
            }
        }
        return "ok";
    }

    private void open(String nameServer, String topic) throws Exception {
        this.topic = topic;
        producer = new DefaultMQProducer("bench-producers");
        producer.setNamesrvAddr(nameServer);
        producer.setRetryTimesWhenSendFailed(0); // A retry could store a message twice.
        producer.setSendMsgTimeout(30_000); // A cold JVM on one core can take longer than the default.
        producer.start();
        producer.fetchPublishMessageQueues(topic);
    }

    private String send(int threads, int bodyBytes, long count, long millis) throws InterruptedException {
        long end = System.nanoTime() + millis * 1_000_000;
        AtomicLong begun = new AtomicLong(), confirmed = new AtomicLong(), refused = new AtomicLong();
        AtomicReference<String> firstRefusal = new AtomicReference<>("");
        Runnable loop = () -> {
            ByteBuffer body = ByteBuffer.allocate(bodyBytes);
            new Random().nextBytes(body.array());
            CRC32 checksum = new CRC32();
            for (long number; System.nanoTime() < end && (number = begun.getAndIncrement()) < count; ) {
                checksum.reset();
                checksum.update(body.putLong(0, number).array(), 0, bodyBytes - 4);
                String refusal = sendOne(body.putInt(bodyBytes - 4, (int) checksum.getValue()).array());
                if (refusal == null) {
                    confirmed.incrementAndGet();
                } else if (refused.getAndIncrement() == 0) {
                    firstRefusal.set(refusal.replace('\n', ' '));
                }
            }
        };
        List<Thread> running = new ArrayList<>();
        for (int i = 0; i < threads; i++) {
            running.add(new Thread(loop));
            running.get(i).start();
        }
        for (Thread thread : running) {
            thread.join();
        }
        return confirmed + " " + refused + " " + firstRefusal;
    }

    private String sendOne(byte[] body) {
        try {
            SendStatus status = producer.send(new Message(topic, "TagA", body)).getSendStatus();
            return status == SendStatus.SEND_OK ? null : status.name();
        } catch (Exception e) {
            return e.toString();
        }
    }
}
